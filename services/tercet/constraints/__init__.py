"""Schemas and grammars, and stepping through them token by token.

`kinds` names the constraints, `lowering` turns each into Lark, `compiler` compiles and caches
that for one vocabulary, and `matcher` steps through it. Only the last two need numpy.
`engine` is the way in to llguidance, guarded by `limits`, `cost` and `trial`.
"""
