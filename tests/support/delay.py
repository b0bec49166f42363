"""A script that relays TCP with a delay, for kernels without netem, and counts round trips.

Arguments: the round trip in seconds, then PORT=ADDRESS for each SSH server. It listens on loopback. For
each connection that ends, it prints how often the client spoke again after the server had.
"""

import asyncio
import sys
import time


async def carry(reader, writer, seconds, speakers, speaker):
    queue = asyncio.Queue()

    async def deliver():
        while (item := await queue.get())[1]:
            await asyncio.sleep(item[0] - time.monotonic())
            writer.write(item[1])
        writer.close()

    delivering = asyncio.create_task(deliver())
    try:
        while data := await reader.read(1 << 16):
            speakers.append(speaker)
            queue.put_nowait((time.monotonic() + seconds, data))
    except OSError:
        pass
    queue.put_nowait((0, b""))
    await delivering


async def main(trip, *routes):
    async def relay(address, reader, writer):
        await asyncio.sleep(float(trip))  # TCP's own handshake.
        far_reader, far_writer = await asyncio.open_connection(address, 22)
        speakers = []
        await asyncio.gather(
            carry(reader, far_writer, float(trip) / 2, speakers, "c"),
            carry(far_reader, writer, float(trip) / 2, speakers, "s"),
        )
        print(address, 1 + "".join(speakers).count("cs"), flush=True)

    for port, address in (route.split("=") for route in routes):
        await asyncio.start_server(lambda *ends, to=address: relay(to, *ends), "127.0.0.1", int(port))
    print("ready", flush=True)
    await asyncio.Event().wait()


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
