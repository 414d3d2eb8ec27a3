"""The search tables of `n3c.toml`."""

from pydantic import Field

from n3c_assets.core.settings import Section


class SearchSettings(Section):
    """Search indices, and the Elasticsearch or OpenSearch server that serves them.

    The secrets search_password and search_api_key apply here.
    """

    table = "search"
    mappings: str = Field(
        "mappings",
        description="A folder of mapping files. One named like a shipped mapping replaces it.",
    )
    disabled: list[str] = Field([], description='Mappings not to build, such as ["omop"].')
    url: str = Field("", description="The server. Without one, documents stay in the lake.")
    username: str = Field("", description="The user that search_password belongs to.")
    ca_file: str = Field("", description="The certificate authority of a private https server.")
    keep_versions: int = Field(
        1, ge=0, description="How many earlier versions of an index stay on the server."
    )
    retries: int = Field(
        8, ge=0, description="How often a request is repeated while the server is busy or away."
    )
    timeout_seconds: float = Field(120, gt=0, description="How long to wait for one reply.")
    poll_seconds: int = Field(
        60, ge=1, description="How often mappings and sources are checked for changes."
    )


class Gen3Settings(Section):
    """A Gen3 commons to index. The secret gen3_password is its database's password."""

    table = "gen3"
    dictionary: str = Field(
        "", description="The file or URL of its schema.json; else DICTIONARY_URL."
    )
    mapping: str = Field("", description="Its etlMapping.yaml; else the one in Tube's folders.")
    source: str = Field(
        "",
        description="postgresql://user@host/database, or a folder of table dumps; else the DB_ "
        "variables or creds.json.",
    )
    user_yaml: str = Field(
        "", description="Its user.yaml; else the one beside the mapping or in Tube's folders."
    )


SECTIONS = (SearchSettings, Gen3Settings)
