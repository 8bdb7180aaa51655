"""A short-lived process that sends one message through Apprise, which is too large for the daemon to keep loaded.

Its request comes as JSON on standard input, since anybody can read a command line. If it fails, it prints why.
Apprise's own words often quote the URL, so they only choose among the sentences here.
"""

import difflib
import http
import json
import re
import sys

import apprise

_CAUSES = {
    r"Connection refused": "the connection was refused; check the host and port",
    r"Name or service not known|name resolution|No address associated": "its host's name cannot be looked up",
    r"Network is unreachable|No route to host": "there is no route to its host",
    r"timed out": "it did not answer in time",
    r"CERTIFICATE_VERIFY_FAILED": "its TLS certificate is not trusted",
    r"SSLError|WRONG_VERSION_NUMBER": "it does not speak TLS; use the scheme without the final 's'",
    r"Connection (error|aborted|reset)": "the connection failed",
    r"no \w* ?(topics|targets|recipients)": "it names no valid topic or recipient",
}


def problem_with(url: str, title: str, body: str | None) -> str | None:
    """With no body, only check the URL."""
    # With no icon, or the owner's phone would fetch Apprise's from GitHub.
    asset = apprise.AppriseAsset(
        app_id="hostd", app_desc="hostd", interpret_emojis=False, image_url_mask="", image_url_logo=""
    )
    sender = apprise.Apprise(asset=asset)
    with apprise.LogCapture(level=apprise.logging.DEBUG, fmt="%(message)s") as log:  # type: ignore[no-untyped-call]
        service = apprise.Apprise.instantiate(url, asset=asset)
        if service is None:
            return _mistake_in(url)
        sender.add(service)
        if body is None or sender.notify(body, title, apprise.NotifyType.WARNING, apprise.NotifyFormat.TEXT):
            return None
        return _cause([line for line in log.getvalue().splitlines() if not re.search("Payload|Response", line)])


def _mistake_in(url: str) -> str:
    scheme, known = url.partition(":")[0].lower(), apprise.NotificationManager().schemas()  # type: ignore[no-untyped-call]
    if scheme in ("http", "https"):
        return (
            f"Apprise knows no service there; for a plain webhook, write {scheme.replace('http', 'json')}://HOST/PATH"
        )
    if scheme in known:
        return f"Apprise cannot use it; a part is missing or mistyped, or {scheme}:// needs a package that is missing"
    close = difflib.get_close_matches(scheme, known, n=1)
    return f"Apprise has no {scheme}://; " + (f"did you mean {close[0]}://?" if close else "see its list of services")


def _cause(lines: list[str]) -> str:
    text = "\n".join(lines)
    if status := re.search(r"error=([1-5]\d\d)\b", text):
        phrases = {each.value: f" ({each.phrase})" for each in http.HTTPStatus}
        return f"it answered HTTP {status[1]}{phrases.get(int(status[1]), '')}"
    found = (cause for sign, cause in _CAUSES.items() if re.search(sign, text, re.IGNORECASE))
    return next(found, "Apprise could not send to it; 'apprise -vv -b test URL' says more")


if __name__ == "__main__":
    try:
        sys.exit(problem_with(**json.load(sys.stdin)))
    except Exception as error:  # a traceback could quote the URL
        sys.exit(f"Apprise raised {type(error).__name__}; 'apprise -vv -b test URL' says more")
