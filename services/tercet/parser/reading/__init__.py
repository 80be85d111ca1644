"""The readers behind the streaming parser.

Each is a generator that consumes a `Source` and yields when it needs more text. So a reader is
written like an ordinary recursive-descent parser, keeps its place between chunks, and cannot tell
where a chunk ended.
"""
