# run.py passes the DSN's parts as JSON, which is YAML too.
development:
  adapter: postgresql
  schema_search_path: public
  <<: <%= ENV.fetch("BOARD_DATABASE") %>
