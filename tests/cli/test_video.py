"""kiln detect on video files, pipes and streams. The ffmpeg command makes and reads the videos."""

import functools
import http.server
import json
import os
import re
import shutil
import signal
import socket
import subprocess
import threading
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from support import KILN, TIMEOUT, darknet, kiln, read_lines, write_darknet_data, write_spots

pytestmark = pytest.mark.skipif(
    not shutil.which("ffmpeg") or os.environ.get("KILN_FFMPEG") != "1", reason="needs FFmpeg"
)

FRAMES = 24
SPOTS = [(["red", "blue"][n // 4 % 2], n % 2, n // 2 % 2) for n in range(FRAMES)]


def ffmpeg(*args):
    command = ["ffmpeg", "-nostdin", "-v", "error", "-y", *map(str, args)]
    return subprocess.run(command, stdout=subprocess.PIPE, check=True, timeout=TIMEOUT).stdout


def write_video(path, *options):
    """Eight frames a second, with one of SPOTS each."""
    for number, spot in enumerate(SPOTS):
        write_spots(f"frames/{number}.png", (160, 120), [spot])
    ffmpeg("-r", 8, "-i", "frames/%d.png", "-pix_fmt", "yuv420p", *options, path)
    return path


def read_frames(path, width, height):
    raw = ffmpeg("-i", path, "-vsync", "0", "-f", "rawvideo", "-pix_fmt", "rgb24", "-")
    return np.frombuffer(raw, np.uint8).reshape(-1, height, width, 3).astype(int)


def spot_in(line):
    (found,) = line["detections"]
    left, top = found["box"][:2]
    return found["name"], int(left > line["width"] / 2), int(top > line["height"] / 2)


def assert_whole(lines):
    assert [spot_in(line) for line in lines] == SPOTS
    assert [(line["frame"], line["time"]) for line in lines] == [(n, n / 8) for n in range(FRAMES)]


def start(*args, **options):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.Popen([KILN, "detect", *args, "--json=-"], **pipes, **options)


@pytest.fixture
def server():
    with socket.create_server(("127.0.0.1", 0)) as listening:
        listening.settimeout(TIMEOUT)
        yield listening


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.avi", "a.ts", "a.webm"])
def test_every_frame_with_its_time(model, name):
    options = ["-deadline", "realtime"] if name == "a.webm" else ["-c:v", "libx264"]
    lines = kiln("detect", model, write_video(name, *options), "--json=-", "--batch=5").lines
    assert_whole(lines)
    assert (lines[0]["image"], lines[0]["width"], lines[0]["height"]) == (name, 160, 120)


def test_videos_take_their_turn_among_images(model):
    inputs = [write_spots("a.png"), write_video("a.mp4"), "lost.mp4", write_spots("b.png")]
    result = kiln("detect", model, *inputs, "--json=-", "--batch=4", "--out=out", status=1)
    assert [line["image"] for line in result.lines] == ["a.png", *FRAMES * ["a.mp4"], "b.png"]
    assert "frame" not in result.lines[-1]
    assert sorted(os.listdir("out")) == ["a.mp4", "a.png", "b.png"]
    assert "lost.mp4: cannot read the video: No such file" in result.err


def test_the_labelled_video_has_the_frames_and_the_boxes(model):
    before = Path(write_video("a.mp4")).read_bytes()
    kiln("detect", model, "a.mp4", "--out", ".")
    assert Path("a.mp4").read_bytes() == before
    change = abs(read_frames("a-2.mp4", 160, 120) - read_frames("a.mp4", 160, 120))
    assert len(change) == FRAMES
    assert change[0, :60, :80].mean() > 5 > change[0, 60:, 80:].mean()
    assert change[3, 60:, 80:].mean() > 5 > change[3, :50, :80].mean()


@pytest.mark.parametrize("angle", [90, 180, 270])
def test_rotation_is_as_in_a_player(model, angle):
    write_video("flat.mp4")
    try:
        ffmpeg("-display_rotation", angle, "-i", "flat.mp4", "-c", "copy", "a.mp4")
    except subprocess.CalledProcessError:  # before FFmpeg 6
        ffmpeg("-i", "flat.mp4", "-c", "copy", "-metadata:s:v", f"rotate={angle}", "a.mp4")
    ffmpeg("-i", "a.mp4", "-frames:v", 1, "first.png")
    still, frame = kiln("detect", model, "first.png", "a.mp4", "--json=-").lines[:2]
    assert spot_in(frame) == spot_in(still) != SPOTS[0]
    assert (frame["width"], frame["height"]) == (still["width"], still["height"])


def test_wide_pixels_become_square(model):
    line = kiln("detect", model, write_video("a.mp4", "-vf", "setsar=3/2"), "--json=-").lines[0]
    assert (line["width"], line["height"]) == (240, 120)


@pytest.mark.parametrize("colours", ["bt601:tv", "bt709:tv", "bt709:pc"])
def test_colours_follow_the_file(model, colours):
    matrix, extent = colours.split(":")
    Image.new("RGB", (70, 50), (200, 60, 30)).save("plain.png")
    tags = ["-colorspace", {"bt601": "bt470bg"}.get(matrix, matrix), "-color_range", extent]
    scale = f"scale=out_color_matrix={matrix}:out_range={extent},format=yuv420p"
    ffmpeg("-i", "plain.png", "-vf", scale, *tags, "-c:v", "ffv1", "a.mkv")
    kiln("detect", model, "a.mkv", "--save-labels=labels", "--threshold=1")
    assert abs(np.array(Image.open("labels/a/000000.jpg")) - [200, 60, 30]).max() <= 4


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.avi"])
def test_a_cut_file_gives_its_frames_and_fails(model, name):
    whole = Path(write_video(name, "-c:v", "mjpeg", "-movflags", "faststart")).read_bytes()
    Path(name).write_bytes(whole[: len(whole) * 2 // 3])
    result = kiln("detect", model, name, "--json=found.jsonl", "--out=out", status=1)
    assert "cut short" in result.err
    assert 0 < len(read_lines("found.jsonl")) == len(read_frames("out/a.mp4", 160, 120)) < FRAMES


def test_sound_is_passed_over(model):
    ffmpeg("-i", write_video("mute.mp4"), "-f", "lavfi", "-i", "sine=d=6", "-c:v", "copy", "a.mp4")
    assert_whole(kiln("detect", model, "a.mp4", "--json=-").lines)
    ffmpeg("-i", "a.mp4", "-vn", "sound.mp4")
    assert "no video track" in kiln("detect", model, "sound.mp4", status=1).err


def test_a_pipe_loses_no_frame_and_no_earlier_recording(model):
    video = Path(write_video("a.ts", "-c:v", "libx264")).read_bytes()
    for _ in range(2):
        run = start(model, "-", "--out=out", stdin=subprocess.PIPE)
        out, _ = run.communicate(video, TIMEOUT)
        assert run.returncode == 0
        assert_whole([json.loads(line) for line in out.splitlines()])
    assert sorted(os.listdir("out")) == ["stream-2.mp4", "stream.mp4"]


def test_a_live_stream_drops_frames_and_ends(model, server):
    """Its results are read once all is sent, which is more than any buffer on the way holds."""
    count, image = 3000, Image.open(write_spots("a.png", (160, 120)))
    frame = b"FRAME\n" + b"".join(band.tobytes() for band in image.convert("YCbCr").split())
    run = start(model, f"tcp://me:secret@127.0.0.1:{server.getsockname()[1]}", pipesize=4096)
    with server.accept()[0] as client:
        client.settimeout(TIMEOUT)
        client.sendall(b"YUV4MPEG2 W160 H120 F25:1 C444\n")
        for _ in range(count):
            client.sendall(frame)
    out, err = run.communicate(timeout=TIMEOUT)
    assert run.returncode == 0, err
    lines = [json.loads(line) for line in out.splitlines()]
    assert len(lines) < count / 2
    assert (lines[-1]["frame"], lines[-1]["time"]) == (count - 1, (count - 1) / 25)
    assert f"dropped {count - len(lines):,}".encode() in err
    assert b"secret" not in out + err


def test_ctrl_c_ends_a_stream_and_keeps_the_recording(model, server):
    video = Path(write_video("a.mkv", "-live", "1", "-c:v", "mjpeg")).read_bytes()
    run = start(model, f"tcp://127.0.0.1:{server.getsockname()[1]}", "--out=out", bufsize=0)
    with server.accept()[0] as client:
        client.sendall(video)
        run.stdout.readline()
        run.send_signal(signal.SIGINT)
        out, err = run.communicate(timeout=TIMEOUT)
    assert run.returncode == 0, err
    assert len(read_frames("out/stream.mp4", 160, 120)) == 1 + len(out.splitlines())


def test_a_recording_on_a_server_loses_no_frame(model):
    write_video("a.mkv")
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=os.getcwd())
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as web:
        threading.Thread(target=web.serve_forever, args=[0.01], daemon=True).start()
        site = f"http://127.0.0.1:{web.server_port}"
        result = kiln(
            "detect", model, f"{site}/a.mkv", f"{site}/b?key=secret", "--json=-", status=1
        )
        web.shutdown()
    assert_whole(result.lines)
    assert f"{site}/b: cannot read the video: Server returned 404" in result.err


def test_frames_are_saved_with_their_labels(model):
    kiln("detect", model, write_video("a.mp4"), "--save-labels", "set")
    assert Path("set/a/000005.txt").read_text() == "1 0.750000 0.250000 0.250000 0.250000\n"
    report = kiln("check", "set", "--json=-").json
    assert (report["images"], report["boxes"], report["errors"]) == (FRAMES, FRAMES, 0)


def test_json_does_not_replace_a_video(model):
    assert "would overwrite" in kiln("detect", model, "--json", "a.mp4", "b.mp4", status=2).err


def test_darknets_demo_prints_and_saves_each_frame(model, data):
    command = ["detector", "demo", write_darknet_data(data), model, "spotter.weights"]
    video = write_video("in.mp4")
    outputs = ["-json_file_output", "out.json", "-out_filename", "out.avi", "-prefix", "still"]
    out = darknet(*command, video, "-ext_output", *outputs).out
    shown = re.findall(r"Objects:\n\n(\w+): \d+% \t\(left_x: .*\)\n\nFPS:\S+ \t AVG_FPS:\S+\n", out)
    assert shown == [colour for colour, _, _ in SPOTS]
    frames = json.loads(Path("out.json").read_text())
    assert [(f["frame_id"], f["objects"][0]["name"]) for f in frames] == list(enumerate(shown, 1))
    assert len(read_frames("out.avi", 160, 120)) == FRAMES
    assert Image.open(f"still_{FRAMES:08}.jpg").size == (160, 120)
    assert "replace the input" in darknet(*command, video, "-out_filename", video, status=1).err
