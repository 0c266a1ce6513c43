"""The entry points of our own ids, where specs that version 0.1 wrote as JSON look for them."""

from manyenv.adapters.namespace_ids import __getattr__ as __getattr__
