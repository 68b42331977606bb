"""From files to samples: layouts, decoding, copies and splits."""
