"""What must hold of the link on both databases."""

import asyncio

from app.core.tasks import in_background
from app.link.messages import Cancel, Done, Recheck, Wake
from app.link.transport import link_to


def hints_reach_every_process(stores):
    async def heard(inbox, hint):
        while await inbox.get() != hint:
            pass

    async def exchange():
        links = [link_to(stores, is_gateway=number == 0) for number in range(3)]
        inboxes = [asyncio.Queue() for _ in links]
        for link, inbox in zip(links, inboxes, strict=True):
            link.listen(inbox.put_nowait)
        async with asyncio.timeout(60), in_background(*(link.run() for link in links)):
            for inbox in inboxes:
                await heard(inbox, Recheck())
            for link, hint in zip(links, (Wake(queue="a\0'b"), Cancel(job_id="a"), Done(job_id="b")), strict=True):
                # One that is still connecting may miss it.
                arrivals = asyncio.gather(*(heard(inbox, hint) for inbox in inboxes))
                while not (await asyncio.wait([arrivals], timeout=0.1))[0]:
                    link.send(hint)

    asyncio.run(exchange())
