"""Who may use the desk, and under which name.

Access is as for the daemon's POSTs. A browser cannot send the token as a header, so it trades that once for
a signed cookie, which holds only until when it is good.
"""

import hmac
import time
from http import HTTPStatus

from msgspec.structs import replace

from streamcost.config import Config
from streamcost.desk.settings import desk_settings
from streamcost.desk.verdicts import LONGEST_NAME
from streamcost.desk.web import WebRequest
from streamcost.errors import ConfigError
from streamcost.serve.access import Access
from streamcost.serve.bodies import Refusal

SESSION_COOKIE, NAME_COOKIE = "streamcost_session", "streamcost_reviewer"
SESSION_SECONDS = 12 * 3_600


class SignIn:
    """Checks each request's token or session, and names its reviewer."""

    def __init__(self, config: Config, *, loopback: bool) -> None:
        settings = desk_settings(config)
        self.access = Access(replace(config.http, listen=settings.listen), loopback=loopback)
        if not self.access.takes_posts:
            raise ConfigError(f"desk.listen: {settings.listen} is beyond loopback, so set http.token")
        self._token = (config.http.token or "").strip().encode()
        self.has_token, self.user_header = bool(self._token), settings.user_header

    def check(self, request: WebRequest) -> None:
        """Raise a Refusal unless the request may be served."""
        check_origin(request)
        until, _, signature = request.cookies.get(SESSION_COOKIE, "").partition(".")
        is_signed = self.has_token and hmac.compare_digest(signature.encode(), self._signed(until).encode())
        if not (is_signed and int(until) > time.time()):
            self.access.check_post(request.environment)

    def reviewer(self, request: WebRequest) -> str:
        """The name that a proxy vouches for, or else the one that the browser gives. It may be empty."""
        if not self.user_header:
            return request.cookies.get(NAME_COOKIE, "").strip()[:LONGEST_NAME]
        if not (name := request.header(self.user_header).strip()):
            detail = f"the request lacks {self.user_header}, so it did not come through the proxy"
            raise Refusal(HTTPStatus.FORBIDDEN, "no_user", detail)
        return name[:LONGEST_NAME]

    def session_for(self, token: str) -> str | None:
        """The cookie's value for someone who has typed the right token."""
        if not (self.has_token and hmac.compare_digest(token.strip().encode(), self._token)):
            return None
        until = str(int(time.time()) + SESSION_SECONDS)
        return f"{until}.{self._signed(until)}"

    def _signed(self, until: str) -> str:
        return hmac.new(self._token, f"desk session {until}".encode(), "sha256").hexdigest()


def check_origin(request: WebRequest) -> None:
    """Refuse another site's POST even with a token, which a proxy may add to whatever a browser sends."""
    if request.method != "GET" and request.is_from_elsewhere:
        raise Refusal(HTTPStatus.FORBIDDEN, "foreign_origin", "another site's page sent this")
