"""Publish test releases on a local index."""

from sample_projects import make_tar, make_wheel

WIN = "cp312-cp312-win_amd64"
LINUX = "cp312-cp312-manylinux_2_17_x86_64"


class Releases:
    """Builds wheels and sdists in a folder, and publishes them on a test server."""

    def __init__(self, server, folder):
        self.server = server
        self.folder = folder

    def wheel(self, name, version, *tags, requires=(), python=None, yanked=None, **options):
        attributes = f'data-requires-python="{python}"' if python else ""
        if yanked is not None:
            attributes += f' data-yanked="{yanked}"'
        for tag in tags or ["py3-none-any"]:
            wheel = make_wheel(self.folder, name, version, tag, requires, **options)
            self.server.publish(wheel, attributes)

    def sdist(self, name, version, files):
        files = {f"{name}-{version}/{path}": text for path, text in files.items()}
        self.server.publish(make_tar(self.folder / f"{name}-{version}.tar.gz", files))

    def page(self, name, *wheels):
        """Write a flat page of links, with a folder for each variant, and return its URL."""
        links = []
        for project, version, tag, *requires in wheels:
            folder = version.partition("+")[2] or "nocuda"
            path = make_wheel(self.server.folder / folder, project, version, tag, requires)
            links.append(f'<a href="{folder}/{path.name}">{folder}/{path.name}</a><br>')
        (self.server.folder / name).write_text("".join(links))
        return f"{self.server.url}/{name}"
