"""Writing the text of a conf file."""


def section(header: str, **settings: object) -> str:
    return f"[{header}]\n" + "".join(f"{key} = {value}\n" for key, value in settings.items())


def export(name: str, *servers: object, **settings: object) -> str:
    """A server is a relay, or any text that `servers` takes."""
    return section(f"export {name}", servers=", ".join(map(str, servers)), **settings)


def rule(path: str, **settings: object) -> str:
    return section(f"rule {path.strip('/').replace('/', '-')}", path=path, **settings)
