"""Zip files deflated by isal, which `zipfile` cannot use unless it is patched for the whole process."""

import struct
from datetime import datetime

from isal import isal_zlib

VERSION, DEFLATED = 20, 8
LEVEL = 3  # at 1 and 2, isal's bytes differ now and then with the thread that calls it


def zip_bytes(members: dict[str, memoryview], modified: datetime) -> bytes:
    """A flat archive of members with ASCII names, under 4 GB in all (PKWARE's APPNOTE, section 4.3)."""
    time = modified.hour << 11 | modified.minute << 5 | modified.second // 2
    date = (modified.year - 1980) << 9 | modified.month << 5 | modified.day
    body, directory, offset = [], [], 0
    for name, content in members.items():
        packed = isal_zlib.compress(content, LEVEL, wbits=-15)
        sizes = (isal_zlib.crc32(content), len(packed), len(content), len(name), 0)
        header = struct.pack("<5H3I2H", VERSION, 0, DEFLATED, time, date, *sizes)
        entry = b"PK\3\4" + header + name.encode()
        location = struct.pack("<3H2I", 0, 0, 0, 0, offset)
        directory.append(b"PK\1\2" + struct.pack("<H", VERSION) + header + location + name.encode())
        body += [entry, packed]
        offset += len(entry) + len(packed)
    index = b"".join(directory)
    end = b"PK\5\6" + struct.pack("<4H2IH", 0, 0, len(members), len(members), len(index), offset, 0)
    return b"".join([*body, index, end])
