"""Lays out a model on disk as Ollama does."""

import hashlib
import json


def add_to_store(store, name, **layers):
    """`name` is HOST/NAMESPACE/MODEL/TAG, and each layer is its bytes."""
    entries = []
    (store / "blobs").mkdir(parents=True, exist_ok=True)
    for role, content in layers.items():
        digest = hashlib.sha256(content).hexdigest()
        (store / "blobs" / f"sha256-{digest}").write_bytes(content)
        entries.append(
            {
                "mediaType": f"application/vnd.ollama.image.{role}",
                "digest": f"sha256:{digest}",
                "size": len(content),
            }
        )
    manifest = store / "manifests" / name
    manifest.parent.mkdir(parents=True, exist_ok=True)
    manifest.write_text(json.dumps({"schemaVersion": 2, "layers": entries}))
    return manifest
