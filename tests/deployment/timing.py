"""Time deployments side by side, in interleaved rounds, and print the medians. docs/export.md has the commands."""

import argparse
import asyncio
import json
import os
import shlex
import socket
import subprocess
import time
from collections import defaultdict
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from itertools import count, cycle, islice
from statistics import median

import psutil

TEXT_LENGTH = 40
LATENCY_SAMPLES = 10
CLIENT_COUNTS = (1, 32)


def load_texts(corpus):
    from zhner.corpora.loading import load_corpus

    return [sentence.text for sentence in load_corpus(corpus).dev]


def cut_texts(texts, text_count):
    characters = cycle("".join(texts))
    return ["".join(islice(characters, TEXT_LENGTH)) for _ in range(text_count)]


def time_startup(model):
    start_time = time.perf_counter()
    process = subprocess.Popen(["zhner", "predict", model, "--text", "张三在北京大学读书"], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0
    seconds, cpu_seconds = time.perf_counter() - start_time, usage.ru_utime + usage.ru_stime
    return {"seconds": seconds, "CPU seconds": cpu_seconds, "peak MiB": usage.ru_maxrss / 1024}


def time_prediction(tagger, texts):
    def read_clocks():
        return time.perf_counter(), time.process_time()

    start = read_clocks()
    tagger.predict(texts)
    middle = read_clocks()
    for text in cut_texts(texts, LATENCY_SAMPLES):
        tagger.predict([text])
    figures = {}
    for clock, start_time, middle_time, end_time in zip(("wall", "CPU"), start, middle, read_clocks(), strict=True):
        figures[f"characters/s ({clock})"] = sum(map(len, texts)) / (middle_time - start_time)
        figures[f"one text, ms ({clock})"] = 1000 * (end_time - middle_time) / LATENCY_SAMPLES
    return figures


@contextmanager
def start_server(command):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    with subprocess.Popen([*shlex.split(command), "--port", str(port)]) as process:
        try:
            while process.poll() is None:
                with suppress(ConnectionError):
                    asyncio.run(send_requests(port, ["北京"], 1))
                    break
                time.sleep(0.2)
            yield psutil.Process(process.pid), port
        finally:
            process.terminate()


async def send_requests(port, texts, client_count):
    """Return each text's response. Raw sockets leave nearly all the CPU time to the server."""
    responses, pending = {}, zip(count(), texts)

    async def run_client():
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        for index, text in pending:
            body = json.dumps({"texts": [text]}).encode()
            headers = f"Host: 127.0.0.1\r\nContent-Type: application/json\r\nContent-Length: {len(body)}"
            writer.write(f"POST /predict HTTP/1.1\r\n{headers}\r\n\r\n".encode() + body)
            head = (await reader.readuntil(b"\r\n\r\n")).lower()
            assert head.startswith(b"http/1.1 200"), head
            responses[index] = await reader.readexactly(int(head.split(b"content-length:")[1].split()[0]))
        writer.close()

    await asyncio.gather(*(run_client() for _ in range(client_count)))
    return [responses[index] for index in range(len(texts))]


def time_server(process, port, texts):
    figures, responses = {}, []
    for client_count in CLIENT_COUNTS:
        start_time, start_cpu_time = time.perf_counter(), sum(process.cpu_times()[:2])
        responses.append(asyncio.run(send_requests(port, texts, client_count)))
        figures[f"{client_count} clients, requests/s"] = len(texts) / (time.perf_counter() - start_time)
        cpu_seconds = sum(process.cpu_times()[:2]) - start_cpu_time
        figures[f"{client_count} clients, CPU ms/request"] = 1000 * cpu_seconds / len(texts)
    return figures | {"responses that differ": sum(map(bytes.__ne__, *responses))}


def prepare_measurement(arguments, subject, stack):
    if arguments.target == "startup":
        return partial(time_startup, subject)
    texts = load_texts(arguments.corpus)[: arguments.sentences]
    if arguments.target == "serve":
        return partial(time_server, *stack.enter_context(start_server(subject)), cut_texts(texts, arguments.requests))
    from zhner.models import Tagger

    tagger = Tagger.load(subject, threads=arguments.threads)
    tagger.predict(texts[:2])
    return partial(time_prediction, tagger, texts)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("target", choices=["startup", "predict", "serve"])
    parser.add_argument("subjects", nargs="+", help="runs and exports or, for serve, commands that start a server")
    parser.add_argument("--corpus", default="sample", help="its dev split has the texts")
    parser.add_argument("--sentences", type=int)
    parser.add_argument("--requests", type=int, default=1000)
    parser.add_argument("--threads", type=int)
    parser.add_argument("--rounds", type=int, default=5)
    arguments = parser.parse_args()
    samples = defaultdict(lambda: defaultdict(list))
    with ExitStack() as stack:
        measurements = {subject: prepare_measurement(arguments, subject, stack) for subject in arguments.subjects}
        for _ in range(arguments.rounds):
            for subject, measure in measurements.items():
                for name, value in measure().items():
                    samples[subject][name].append(value)
    for subject, figures in samples.items():
        print(subject, *(f"  {name}: {median(values):,.2f}" for name, values in figures.items()), sep="\n")


if __name__ == "__main__":
    main()
