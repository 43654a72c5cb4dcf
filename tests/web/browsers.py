"""Starts Debian's own browsers, with nothing that would reach the network by itself."""

from tests.needs import program

# Beside these, Playwright turns off updates, safe browsing, suggestions and the sending of health reports.
_QUIET_FIREFOX = {
    "app.normandy.enabled": False,
    "app.update.enabled": False,
    "browser.download.alwaysOpenPanel": False,  # it would take the keyboard
    "browser.region.network.url": "",
    "browser.topsites.contile.enabled": False,
    "dom.push.connection.enabled": False,
    "extensions.blocklist.enabled": False,
    "network.captive-portal-service.enabled": False,
    "network.dns.disabled": True,  # the tests' servers are at 127.0.0.1
    "network.trr.mode": 5,
    "services.settings.server": "data:,#remote-settings-dummy/v1",
    "toolkit.telemetry.enabled": False,
    "toolkit.telemetry.server": "",
    "toolkit.telemetry.unified": False,
}


def start_chromium(playwright):
    return playwright.chromium.launch(executable_path=program("chromium"))


def start_firefox(playwright):
    """The channel drives a stock Firefox, over WebDriver BiDi."""
    path = program("firefox-esr")
    return playwright.firefox.launch(channel="moz-firefox", executable_path=path, firefox_user_prefs=_QUIET_FIREFOX)
