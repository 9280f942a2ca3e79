"""POST /mcp"""
