"""Apache Kafka's jars, fetched by Maven once for each version of pom.xml."""

import hashlib
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

POM = Path(__file__).with_name("pom.xml")
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "streamcost")

# These processes live for seconds to minutes, so a quick start matters more than peak speed.
_QUICK_START = ["-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-Xmx512m"]


def missing_programs(*others):
    return [name for name in ("java", "mvn", *others) if not shutil.which(name)]


def java(main_class, *arguments, log_level="OFF"):
    """The command that runs one of Kafka's classes."""
    options = [*_QUICK_START, f"-Dlog4j2.level={log_level}", "-cp", f"{jars()}/*"]
    return ["java", *options, main_class, *map(str, arguments)]


def jars():
    folder = CACHE / f"kafka-{hashlib.sha256(POM.read_bytes()).hexdigest()[:12]}"
    if not folder.is_dir():
        CACHE.mkdir(parents=True, exist_ok=True)
        # The folder appears whole or not at all.
        with tempfile.TemporaryDirectory(dir=CACHE) as download:
            goal = ["dependency:copy-dependencies", "-DincludeScope=runtime"]
            command = ["mvn", "--batch-mode", "--quiet", "--file", POM, *goal]
            done = subprocess.run([*command, f"-DoutputDirectory={download}/jars"], capture_output=True)
            if done.returncode:
                raise RuntimeError(f"Maven could not fetch Apache Kafka:\n{done.stdout.decode()}")
            if not folder.is_dir():
                Path(download, "jars").rename(folder)
    return folder
