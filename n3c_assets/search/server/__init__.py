"""Publishing indices to Elasticsearch or OpenSearch."""
