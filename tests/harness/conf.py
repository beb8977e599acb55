"""Builds the sections of a conf file."""


def section(header: str, **settings: object) -> str:
    return f"[{header}]\n" + "".join(f"{key} = {value}\n" for key, value in settings.items())


def export(name: str, *servers: object, **settings: object) -> str:
    """Returns an [export] section. Each server is a Relay, or any text that `servers` accepts."""
    return section(f"export {name}", servers=", ".join(map(str, servers)), **settings)


def rule(path: str, **settings: object) -> str:
    return section(f"rule {path.strip('/').replace('/', '-')}", path=path, **settings)
