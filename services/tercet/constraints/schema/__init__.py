"""JSON Schema, rewritten as a grammar.

`reader` reduces each subschema to a union of plain `shapes`, so that `$ref`, `allOf`, `oneOf`,
`not` and the like are gone. `writer` then spells the shapes in a `notation`.
"""
