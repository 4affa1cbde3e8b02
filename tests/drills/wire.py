"""All of walferry's connections to its destination, whichever that is."""

from urllib.parse import urlsplit

from tests.support.proxy import HttpProxy, TcpProxy, Trap
from tests.support.system import LOOPBACK

_PROXY_FOR = {"url": HttpProxy, "rest_endpoint": HttpProxy, "storage_endpoint": TcpProxy}


class Wire:
    """Puts a proxy before each address in [destination]. The methods are those of TcpProxy."""

    def __init__(self, settings, cleanup):
        self.proxies = {}
        for key, proxy_type in _PROXY_FOR.items():
            if settings.get(key, "").startswith("http://"):
                proxy = cleanup.enter_context(proxy_type(urlsplit(settings[key]).port))
                settings[key] = f"http://{LOOPBACK}:{proxy.port}"
                self.proxies[key] = proxy

    @property
    def connections(self):
        return sum(proxy.connections for proxy in self.proxies.values())

    def hold_all(self, *, skip=0, times=None):
        trap = Trap("", skip, times)
        for proxy in self.proxies.values():
            proxy.add_trap(trap)
        return trap

    def count_all(self):
        return self.hold_all(times=0)

    def silence(self):
        for proxy in self.proxies.values():
            proxy.silence()

    def refuse(self):
        for proxy in self.proxies.values():
            proxy.refuse()

    def resume(self):
        for proxy in self.proxies.values():
            proxy.resume()
