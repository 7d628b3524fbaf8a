"""FunASR's models by name, from a hub that the test serves itself."""

import hashlib
import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from end_to_end.archives import FIXTURES

MODELS = FIXTURES.parent / "funasr"
COMMIT = "1" * 40
# What the published repositories hold besides their models.
EXTRAS = {"README.md": b"", "config.json": b"{}", "model.py": b"", "example/zh.mp3": b""}


def files_of(folder):
    files = {str(p.relative_to(folder)): p.read_bytes() for p in folder.rglob("*") if p.is_file()}
    return files | EXTRAS


class Hub(BaseHTTPRequestHandler):
    def answer(self):
        path = self.path.removeprefix("/api/models").lstrip("/")
        owner, model, kind, rest = path.split("/", 3)
        files = self.server.repositories.get(f"{owner}/{model}")
        if files is None:
            body = b""
        elif kind == "revision":
            listing = {"sha": COMMIT, "siblings": [{"rfilename": name} for name in files]}
            body = json.dumps(listing).encode()
        else:
            name = rest.removeprefix(f"{COMMIT}/")
            self.server.fetched.add(name)
            body = files[name]
        self.send_response(404 if files is None else 200)
        self.send_header("X-Repo-Commit", COMMIT)
        self.send_header("ETag", f'"{hashlib.sha256(body).hexdigest()}"')
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    do_GET = do_HEAD = answer

    def log_message(self, *_):
        pass


@pytest.fixture
def hub(stapes):
    with HTTPServer(("127.0.0.1", 0), Hub) as server:
        server.repositories, server.fetched = {}, set()
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        kept = {k: v for k, v in stapes.environment.items() if not k.lower().endswith("_proxy")}
        stapes.environment = {k: v for k, v in kept.items() if not k.startswith("HF_")} | {
            "HF_HOME": kept["HF_HOME"],
            "HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}",
        }
        yield server
        server.shutdown()


def heard(stapes, model):
    return stapes.run("transcribe", FIXTURES / "tones.flac", model=model, threads=1)


def test_sensevoice_by_each_of_its_names_and_then_offline(stapes, hub):
    hub.repositories["FunAudioLLM/SenseVoiceSmall"] = files_of(MODELS / "sensevoice")
    expected = heard(stapes, MODELS / "sensevoice").stdout
    assert expected.strip()
    assert heard(stapes, "FunAudioLLM/SenseVoiceSmall").stdout == expected
    needed = {"config.yaml", "configuration.json", "model.pt", "am.mvn", "pieces.bpe.model"}
    assert hub.fetched == needed

    stapes.environment["HF_HUB_OFFLINE"] = "1"
    for name in ("iic/SenseVoiceSmall", "sensevoicesmall"):
        result = heard(stapes, name)
        assert result.stdout == expected
        assert f"{name} is FunAudioLLM/SenseVoiceSmall" in result.stderr


@pytest.mark.parametrize("name", ["Fun-ASR-Nano-2512", "Fun-ASR-MLT-Nano-2512"])
def test_nano_comes_without_a_second_copy_of_its_language_model(stapes, hub, name):
    more = {"Qwen3-0.6B/model.safetensors": b"large", "multilingual.tiktoken": b"YQ== 0\n"}
    hub.repositories[f"FunAudioLLM/{name}"] = files_of(MODELS / "nano") | more
    facts = [stapes.run("info", model, json=True).stdout for model in (name, MODELS / "nano")]
    assert json.loads(facts[0])["parameters"] == json.loads(facts[1])["parameters"]
    assert {"Qwen3-0.6B/tokenizer.json", "multilingual.tiktoken", "model.pt"} <= hub.fetched
    assert not hub.fetched & {"Qwen3-0.6B/model.safetensors", *EXTRAS}


def test_other_models_are_refused_before_their_weights_are_fetched(stapes, hub):
    config = b"model: Paraformer\nencoder: SANMEncoder\n"
    files = {"config.yaml": config, "model.pt": b"large", "am.mvn": b""}
    hub.repositories["funasr/paraformer-zh"] = files
    assert "model is Paraformer" in stapes.run("info", "funasr/paraformer-zh", status=1).stderr
    assert hub.fetched == {"config.yaml"}
    for name in ("paraformer-zh", "iic/speech_fsmn_vad_zh-cn-16k-common-pytorch"):
        assert "reads FunAudioLLM/SenseVoiceSmall" in stapes.run("info", name, status=1).stderr
    assert "~/.cache/modelscope" in stapes.run("info", "SenseVoiceSmall", status=1).stderr
