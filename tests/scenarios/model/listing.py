"""A listing that is read a page at a time, while its directory changes."""

from collections import Counter
from typing import Any

from .calls import FILLERS, Call


class PagedListing:
    def __init__(self, call: Call, fileid: int, names: set[str]) -> None:
        self.call = call  # for the next page
        self.fileid = fileid
        self.pages = 0
        self._always = set(names)
        self._ever = names | {".", ".."}
        self._listed: Counter[str] = Counter()

    def update_directory(self, names: set[str], touched: set[str]) -> None:
        """The directory now has `names`, and those in `touched` may have come or gone meanwhile."""
        self._always &= names - touched
        self._ever |= names

    def add_page(self, page: Any) -> None:
        self.pages += 1
        self._listed.update(entry.name for entry in page.entries)
        assert self._listed.keys() <= self._ever, f"{self.call} lists what was not there"
        if page.eof:
            missed = self._always - self._listed.keys()
            assert not missed, f"{self.call} has missed {missed}"
            # A name made through the proxy may come twice, if the listing is lost under a reader.
            assert all(self._listed[name] <= 1 for name in FILLERS), f"{self.call} repeats names"
        else:
            self.call.args.update(cookie=page.entries[-1].cookie, verifier=page.verifier)
