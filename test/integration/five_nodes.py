"""How xmlBlaster routes among its five sample nodes."""

FIVE = ("heron", "avalon", "golan", "frodo", "bilbo")  # In the order of their ports, from 7700.
LINKS = (("bilbo", "frodo"), ("frodo", "heron"), ("golan", "heron"), ("heron", "avalon"))
ALL = " ".join(FIVE)
BUT_GOLAN = "heron avalon frodo bilbo"

# Domain, content, route, who gets it, and who gets it by a key without the domain.
ROUTES = [
    ("RUGBY_NEWS", "we win", "heron", ALL, "heron"),
    ("RUGBY_NEWS", "we win", "avalon heron", ALL, "avalon heron"),
    ("RUGBY_NEWS", "we win", "golan heron", ALL, "golan heron"),
    ("RUGBY_NEWS", "we win", "frodo heron", ALL, "frodo heron"),
    ("RUGBY_NEWS", "we win", "bilbo frodo heron", ALL, "frodo heron"),
    ("RUGBY_NEWS", "we loose", "bilbo", "bilbo", "bilbo"),
    ("SOCCER_NEWS", "goal", "heron", ALL, "heron"),
    ("SOCCER_NEWS", "goal", "avalon heron", ALL, "heron"),
    ("SOCCER_NEWS", "goal", "golan heron", ALL, "heron"),
    ("SOCCER_NEWS", "goal", "frodo heron", ALL, "heron"),
    ("SOCCER_NEWS", "goal", "bilbo frodo heron", ALL, "heron"),
    ("STOCK_EXCHANGE", "up", "avalon", BUT_GOLAN, "avalon"),
    ("STOCK_EXCHANGE", "up", "heron avalon", BUT_GOLAN, "avalon"),
    ("STOCK_EXCHANGE", "up", "frodo heron avalon", BUT_GOLAN, "avalon"),
    ("STOCK_EXCHANGE", "up", "bilbo frodo heron avalon", BUT_GOLAN, "avalon"),
    ("STOCK_EXCHANGE", "up", "golan", "golan", "golan"),
    *((domain, "x", id, id, id) for domain in ("", "UNKNOWN") for id in FIVE),
]
