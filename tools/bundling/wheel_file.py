"""Writes a wheel, and checks one."""

import base64
import csv
import hashlib
import io
import subprocess
import tempfile
import zipfile
from pathlib import Path

from bundle import EXTERNAL
from wheel_metadata import PLATFORM, TAG, VERSION

MOST_BYTES = 60_000_000


def write_wheel(folder: Path, name: str, files: dict[str, Path], dist_info: dict[str, str]) -> Path:
    """`files` are by their names in the wheel."""
    wheel, about = folder / f"{name}-{VERSION}-{TAG}.whl", f"{name}-{VERSION}.dist-info"
    record = io.StringIO()
    with zipfile.ZipFile(wheel, "w") as archive:

        def add(member: str, data: bytes, is_program: bool = False) -> None:
            entry = zipfile.ZipInfo(member)
            entry.external_attr = (0o100755 if is_program else 0o100644) << 16
            archive.writestr(entry, data, zipfile.ZIP_DEFLATED)
            digest = base64.urlsafe_b64encode(hashlib.sha256(data).digest()).rstrip(b"=").decode()
            csv.writer(record).writerow([member, f"sha256={digest}", len(data)])

        for member, file in files.items():
            add(member, file.read_bytes(), bool(file.stat().st_mode & 0o100))
        for member, text in dist_info.items():
            add(f"{about}/{member}", text.encode())
        add(f"{about}/RECORD", f"{record.getvalue()}{about}/RECORD,,\r\n".encode())
    return wheel


def check_wheel(wheel: Path) -> None:
    """auditwheel must accept the tag, and find no library to add. `auditwheel show` cannot be told of external ones."""
    if (size := wheel.stat().st_size) > MOST_BYTES:
        raise SystemExit(f"{wheel} has {size:,} bytes, more than {MOST_BYTES:,}\n  add to LEFT_OUT in bundle.py")
    with tempfile.TemporaryDirectory() as folder:
        flags = [f"--plat={PLATFORM}", "--only-plat", "--zip-compression-level=0", f"--wheel-dir={folder}"]
        command = ["auditwheel", "repair", *flags, *(f"--exclude={name}" for name in EXTERNAL), str(wheel)]
        audit = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
        if audit.returncode != 0:
            raise SystemExit(f"{audit.stdout}auditwheel refuses {wheel}\n  `auditwheel -v show` has the details")
        with zipfile.ZipFile(next(Path(folder).iterdir())) as repaired:
            added = [name for name in repaired.namelist() if name.startswith("flowrun.libs/")]
    if added:
        raise SystemExit(f"auditwheel would add {', '.join(added)} to {wheel}\n  take that out of SYSTEM in bundle.py")
