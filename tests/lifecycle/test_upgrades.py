import pytest

from tests.doubles.launch import gateway_with_doubles
from tests.support.released import FLAGS, RELEASED, assert_whole_and_finishing, restore
from tests.support.web import web_server

# That release ended a job's workflow before it encoded the video.
WAS_ENCODING = "UPDATE workflow_status SET status = 'SUCCESS' WHERE status = 'PENDING'"


@pytest.mark.parametrize(
    ("schema", "was_encoding"), [*((path.name, False) for path in sorted(RELEASED.iterdir())), ("0005", True)]
)
def test_a_released_data_folder_opens_whole_and_its_jobs_finish(tmp_path, schema, was_encoding):
    with web_server(lambda _: (200, {}, b"")) as receiver:
        restore(RELEASED / schema, tmp_path / "data", receiver, WAS_ENCODING * was_encoding)
        with gateway_with_doubles(tmp_path, *FLAGS) as gateway:
            assert_whole_and_finishing(gateway, RELEASED / schema, receiver)
