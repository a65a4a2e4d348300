# From the repository's root: docker build -f deploy/Dockerfile -t streamcost:0.3.0 .
FROM python:3.11.13-slim-bookworm AS build
WORKDIR /src
COPY pyproject.toml README.md deploy/constraints.txt ./
COPY streamcost streamcost
# constraints.txt pins the versions.
# hadolint ignore=DL3013
RUN python -m venv /opt/streamcost \
    && /opt/streamcost/bin/pip install --no-cache-dir --constraint constraints.txt ".[avro,confluent,msk,protobuf]" \
    && /opt/streamcost/bin/pip uninstall --yes pip setuptools

FROM python:3.11.13-slim-bookworm
# LightGBM needs libgomp, and a live backup sqlite3.
# Debian withdraws a version when it patches it, so neither is pinned.
# hadolint ignore=DL3008
RUN apt-get update \
    && apt-get install --yes --no-install-recommends libgomp1 sqlite3 \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --user-group --no-create-home --home-dir /var/lib/streamcost streamcost \
    && install -d -m 700 -o streamcost -g streamcost /var/lib/streamcost
COPY --from=build /opt/streamcost /opt/streamcost
ENV PATH=/opt/streamcost/bin:$PATH
USER 10001:10001
WORKDIR /var/lib/streamcost
VOLUME /var/lib/streamcost
EXPOSE 9464 9470
ENTRYPOINT ["streamcost"]
CMD ["run", "/etc/streamcost/streamcost.toml"]
