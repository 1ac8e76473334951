"""A local stand-in for PyPI and PyTorch's index: real pip and light-the-torch, and stub wheels."""

import functools
import http.server
import shutil
import subprocess
import sys
import threading
import zipfile

_PYTORCH_INDEX_URL = "https://download.pytorch.org/whl/"
_TORCH_PAYLOAD_BYTES = 2_000_000  # pip reports no progress for a small file


def write_wheel(directory, name, version, requirements=(), files=None):
    """Write a wheel with an empty package and `files`, and return its path."""
    info = f"{name}-{version}.dist-info"
    metadata = ["Metadata-Version: 2.1", f"Name: {name}", f"Version: {version}"]
    metadata += [f"Requires-Dist: {requirement}" for requirement in requirements]
    contents = {
        f"{name}/__init__.py": "",
        **(files or {}),
        f"{info}/METADATA": "\n".join(metadata),
        f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
    }
    contents[f"{info}/RECORD"] = "".join(f"{path},,\n" for path in [*contents, f"{info}/RECORD"])
    directory.mkdir(parents=True, exist_ok=True)
    path = directory / f"{name}-{version}-py3-none-any.whl"
    with zipfile.ZipFile(path, "w") as wheel:
        for member, content in contents.items():
            wheel.writestr(member, content)
    return path


class _RequestHandler(http.server.SimpleHTTPRequestHandler):
    def do_GET(self):
        if self.path.startswith(self.server.available_path):
            super().do_GET()
        else:
            self.send_error(404)

    def copyfile(self, source, destination):
        destination.write(source.read(_TORCH_PAYLOAD_BYTES // 2))
        if remainder := source.read():
            self.server.downloads_resumed.wait()
            destination.write(remainder)

    def log_message(self, *arguments):
        pass


class PackageIndex(http.server.ThreadingHTTPServer):
    """Serves `directory` on a loopback port.

    Attributes:
        available_path: Requests for paths without this prefix get status 404.
        downloads_resumed: While this event is clear, a large download stalls halfway.
    """

    def __init__(self, directory):
        super().__init__(("127.0.0.1", 0), functools.partial(_RequestHandler, directory=directory))
        self.directory, self.url = directory, f"http://127.0.0.1:{self.server_port}"
        self.available_path, self.downloads_resumed = "/", threading.Event()
        self.downloads_resumed.set()
        self._add_light_the_torch()
        self._add_stub_wheels()
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def handle_error(self, request, client_address):
        pass  # a cancelled pip resets its connection

    def _add_light_the_torch(self):
        downloads = self.directory / "downloads"
        command = [sys.executable, "-m", "pip", "download", "--dest", downloads, "light-the-torch"]
        subprocess.run(command, check=True, capture_output=True)
        for path in downloads.iterdir():
            target = self.directory / "simple" / path.name.split("-")[0].replace("_", "-")
            target.mkdir(parents=True)
            if path.name.startswith("light"):
                self._redirect_pytorch_index(path, target / path.name)
            else:
                shutil.copy(path, target)

    def _redirect_pytorch_index(self, source_path, target_path):
        url = _PYTORCH_INDEX_URL.encode()
        with zipfile.ZipFile(source_path) as source, zipfile.ZipFile(target_path, "w") as target:
            assert url in source.read("light_the_torch/_patch.py")
            for member in source.namelist():
                target.writestr(member, source.read(member).replace(url, f"{self.url}/".encode()))

    def _add_stub_wheels(self):
        """As published, torch needs an older setuptools, and torchvision one build of torch."""
        for index, torch, torchvision, library in [
            ("simple", "2.2.2", "0.17.2", "cpu"),  # the last release for Intel macOS
            ("cpu", "2.12.0+cpu", "0.27.0+cpu", "cpu"),
            ("cu128", "2.12.0+cu128", "0.27.0+cu128", "cuda"),
        ]:
            directory = self.directory / index
            files = {f"torch/lib/libtorch_{library}.so": bytes(_TORCH_PAYLOAD_BYTES)}
            write_wheel(directory / "torch", "torch", torch, ["setuptools<82", "sympy"], files)
            requirements = [f"torch=={torch}", "numpy", "pillow"]
            write_wheel(directory / "torchvision", "torchvision", torchvision, requirements)
            for name, version in [("sympy", "1.14"), ("numpy", "99"), ("pillow", "99")]:
                write_wheel(directory / name, name, version)
        for name, version in [("safetensors", "0.8"), ("setuptools", "81")]:
            write_wheel(self.directory / "simple" / name, name, version)
