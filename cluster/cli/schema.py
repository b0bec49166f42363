def schema() -> None:
    """Print a JSON Schema of YAML inventories, for editors.

    \b
    Example:
      rpcctl schema > rpcctl.schema.json
    """
    import json

    from cluster.inventory.schema import schema

    print(json.dumps(schema(), indent=1))
