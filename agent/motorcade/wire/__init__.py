"""What crosses the link: frames, messages, identities, signing and sealing."""
