import pytest

from sceneadapt.redaction import redacted


@pytest.mark.parametrize(
    ("given", "shown"),
    [
        ("https://me:p/w@host/a.tif?sv=1&sig=a%2Fb", "https://host/a.tif?sv=1&sig=hidden"),
        (
            "https://host/a.tif?X-Goog-Signature=1&jwt=2",
            "https://host/a.tif?X-Goog-Signature=hidden&jwt=hidden",
        ),
        ("https://host:8080/a@2x.png?key=tiles/a.png&zipcode=1", None),
        ("s3://land/a.tif", None),
    ],
)
def test_a_url_loses_its_secrets_and_keeps_what_names_its_image(given, shown):
    assert redacted(given) == (shown or given)
