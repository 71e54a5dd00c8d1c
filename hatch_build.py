"""Derives the all-in-one distribution's metadata from the four packages that it bundles."""

import tomllib
from pathlib import Path

from hatchling.metadata.plugin.interface import MetadataHookInterface


class BundleMetadata(MetadataHookInterface):
    def update(self, metadata):
        files = sorted(Path(self.root).glob("packages/*/pyproject.toml"))
        projects = [tomllib.loads(file.read_text("utf-8"))["project"] for file in files]
        for table in ("optional-dependencies", "scripts", "entry-points"):
            metadata[table] = {k: v for p in projects for k, v in p.get(table, {}).items()}
        needs = {need for project in projects for need in project["dependencies"]}
        needs.update(metadata["optional-dependencies"]["hf"])
        # Our own packages are inside the bundle, so no index is ever asked for their names.
        metadata["dependencies"] = sorted(n for n in needs if not n.startswith("harness-"))
