# A policy for @modelcontextprotocol/server-filesystem. The server's own
# schemas are pinned the first time that it lists them.
version: 1
name: example-files

tools:
  list_directory: {}
  read_text_file: {}
  write_file:
    rules:
      - name: text-only
        require: args.path.endsWith(".txt")
        message: Only .txt files may be written.
    limits:
      - {name: hourly, max: 20, window: 1h, else: ask}
