test: <%= DATABASES.to_json %>
