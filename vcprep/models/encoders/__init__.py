"""The networks behind `content.Encoder`. The usual ones are written out: Transformers takes seconds to import."""
