"""The files that a program may use, as Landlock's rules."""

import os
import site
import sys
import zoneinfo

from landlockpy import AccessFS, Ruleset, Scope

PYTHON = os.path.realpath(sys.executable)
PACKAGES = [*site.getsitepackages(), *[site.getusersitepackages()] * bool(site.ENABLE_USER_SITE)]

_FOLDERS = [
    *(f"{prefix}/{lib}" for prefix in (sys.base_prefix, "/usr", "") for lib in ("lib", "lib64")),
    *PACKAGES,
    *zoneinfo.TZPATH,
]
_FILES = [PYTHON, "/etc/ld.so.cache", "/dev/urandom"]
_READ = AccessFS.READ_FILE | AccessFS.EXECUTE
_WRITE = AccessFS.READ_FILE | AccessFS.WRITE_FILE | AccessFS.TRUNCATE
_MAKE = AccessFS.MAKE_REG | AccessFS.MAKE_DIR | AccessFS.MAKE_SYM
_REMOVE = AccessFS.REMOVE_FILE | AccessFS.REMOVE_DIR | AccessFS.REFER


def confine_to(home: str) -> None:
    """From now on, this process reads only Python and libraries, and writes only in `home`.

    A right that the kernel's Landlock lacks is dropped, so `system_calls` guards it too.
    """
    with Ruleset(scoped=Scope.SIGNAL) as rules:
        for folder in filter(os.path.isdir, _FOLDERS):
            rules.allow_path(folder, _READ | AccessFS.READ_DIR)
        for file in filter(os.path.exists, _FILES):
            rules.allow_path(file, _READ)
        rules.allow_path(os.devnull, _WRITE)
        rules.allow_path(home, _WRITE | _MAKE | _REMOVE | AccessFS.READ_DIR)
        rules.restrict()
