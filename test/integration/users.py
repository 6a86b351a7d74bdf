"""Users' files for tests."""

import ctypes

_libcrypt = ctypes.CDLL("libcrypt.so.1")
_libcrypt.crypt.restype = ctypes.c_char_p


def write_users(path, cost=4, **passwords):
    """Writes bcrypt hashes, the same for the same password. Returns the path."""
    salt = b"$2y$%02d$abcdefghijklmnopqrstuu" % cost
    hashes = {user: _libcrypt.crypt(word.encode(), salt) for user, word in passwords.items()}
    path.write_text("".join(f"{user}:{hash.decode()}\n" for user, hash in hashes.items()))
    return path
