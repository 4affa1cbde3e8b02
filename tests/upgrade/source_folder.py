"""The source's data folder as a fixture.

Stored state names the server's system identifier, oids, files, xmins and log positions, so only
the cluster that it was written for will do. Every minor release of one PostgreSQL version reads it.
It has the roles and the password of tests/support/postgres.py.
"""

import shutil
import subprocess
import tarfile

# It holds the machine's time zone and locale, and no setting that the server needs.
_LEFT_OUT = {"postgresql.conf", "postmaster.opts", "pg_internal.init"}


def make_locales(folder, *names):
    """Returns the variables under which a server finds these UTF-8 locales."""
    folder.chmod(0o755)
    for name in names:
        subprocess.run(["localedef", "-i", name, "-f", "UTF-8", folder / f"{name}.UTF-8"],
                       check=True)
    return {"LOCPATH": str(folder)}


def forget_the_past(server):
    """Frees the templates and the log so far, which would be most of the archive."""
    for name in ("template0", "template1"):
        server.admin(f"ALTER DATABASE {name} IS_TEMPLATE false", f"DROP DATABASE {name}")
    server.admin("SELECT pg_switch_wal()", "CHECKPOINT")


def pack(server, archive):
    """Shuts the server down."""
    server.stop()
    # In this order each database's copy of a catalog follows the last, and takes almost no room.
    paths = sorted(server.data.rglob("*"), key=lambda path: (path.is_file(), path.name, path))
    with tarfile.open(archive, "w:xz", preset=9, format=tarfile.USTAR_FORMAT) as tar:
        for path in paths:
            if path.name not in _LEFT_OUT:
                tar.add(path, path.relative_to(server.data), recursive=False)


def unpack(server, archive):
    """Starts the server again, with the archive in place of its data."""
    server.stop("immediate")
    owner = server.data.stat()
    shutil.rmtree(server.data)
    server.data.mkdir(mode=0o700)
    with tarfile.open(archive) as tar:
        tar.extractall(server.data)
    (server.data / "postgresql.conf").touch()
    for path in [server.data, *server.data.rglob("*")]:
        shutil.chown(path, owner.st_uid, owner.st_gid)
    server.start()
