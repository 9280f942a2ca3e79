"""`tools import`: drafts a tools file from an OpenAPI document or an MCP server."""
