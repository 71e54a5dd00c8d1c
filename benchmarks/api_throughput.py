"""How much of the throughput that its concurrency allows a server backend reaches.

A loopback server answers every call after 100 ms, so N calls in flight allow 10 N calls a second.
The exit code is 1 if any row falls under 90% of that.
"""

import argparse
import asyncio
import json
import multiprocessing
import re
import socket
import sys
import time

from harness_config import EvaluatorConfig
from harness_models import BACKENDS, Decoding, Generate, Reply

LATENCY, TARGET = 0.1, 0.9
BODY = json.dumps({"choices": [{"message": {"content": "garden"}, "finish_reason": "stop"}]})
ANSWER = f"HTTP/1.1 200 OK\r\nContent-Length: {len(BODY)}\r\n\r\n{BODY}".encode()


async def answer(reader, writer):
    try:
        while True:
            head = await reader.readuntil(b"\r\n\r\n")
            if length := re.search(rb"(?i)content-length: (\d+)", head):
                await reader.readexactly(int(length[1]))
            await asyncio.sleep(LATENCY)
            writer.write(ANSWER)
    except (asyncio.IncompleteReadError, ConnectionError):
        writer.close()


def serve(listener):
    async def run():
        server = await asyncio.start_server(answer, sock=listener, backlog=1024)
        await server.serve_forever()

    asyncio.run(run())


def measure(port, concurrency, rounds):
    """Calls a second, and CPU milliseconds a call, from the first connection to the last reply."""
    arguments = {
        "model": "m",
        "base_url": f"http://127.0.0.1:{port}",
        "num_concurrent": concurrency,
    }
    name = "local-chat-completions"
    backend = BACKENDS[name](
        EvaluatorConfig(model=name, model_args=arguments, apply_chat_template=True)
    )
    story = {"role": "user", "content": "Mary went to the garden. " * 20 + "Where is Mary?"}
    requests = [Generate(backend.apply_chat_template([story]), Decoding(until=("\n",)))]
    requests *= concurrency * rounds
    backend.check(requests)
    wall, cpu = time.perf_counter(), time.process_time()
    replies = sum(isinstance(reply, Reply) for _, reply in backend.respond(requests))
    wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
    return replies / wall, 1000 * cpu / len(requests)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("concurrency", type=int, nargs="*", default=[1, 16, 64])
    parser.add_argument("--rounds", type=int, default=50, help="calls for each one in flight")
    options = parser.parse_args()
    listener = socket.create_server(("127.0.0.1", 0))
    multiprocessing.Process(target=serve, args=(listener,), daemon=True).start()
    print("in flight  calls/s  of the bound  CPU ms/call")
    shares = []
    for concurrency in options.concurrency:
        rate, cpu = measure(listener.getsockname()[1], concurrency, options.rounds)
        shares.append(rate * LATENCY / concurrency)
        print(f"{concurrency:9}  {rate:7.1f}  {shares[-1]:12.1%}  {cpu:11.2f}")
    return int(min(shares) < TARGET)


if __name__ == "__main__":
    sys.exit(main())
