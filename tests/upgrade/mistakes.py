"""What 0.1.0 stored wrongly, beside tables that it stored rightly.

Its fixtures were recorded from this, so what it makes must not change.
"""

NAME = "mistakes"
SOURCES = ["jp"]
KINDS = ["clickhouse", "bigquery"]
LOCALE = "ja_JP"

_TABLES = """
    CREATE TABLE prices (id int PRIMARY KEY, amount money);
    INSERT INTO prices VALUES (1, 1000), (2, 5);

    CREATE TABLE vehicles (id int PRIMARY KEY, wheels int);
    CREATE TABLE cars (seats int, PRIMARY KEY (id)) INHERITS (vehicles);
    CREATE TABLE trucks (PRIMARY KEY (id)) INHERITS (vehicles);
    INSERT INTO vehicles VALUES (1, 2);
    INSERT INTO cars VALUES (2, 4, 5), (3, 4, 2);
    INSERT INTO trucks VALUES (4, 6), (5, 18);

    CREATE TABLE users (id int PRIMARY KEY, name text, email text, ssn text);
    INSERT INTO users SELECT n, 'user ' || n, 'private-email-' || n, 'private-ssn-' || n
                      FROM generate_series(1, 2) n;
    CREATE TABLE staff (id int PRIMARY KEY, email text, ssn text);
    INSERT INTO staff VALUES (1, 'desk@example.com', 'private-ssn-3');

    CREATE TABLE rates (id int PRIMARY KEY, rate numeric(19, 2));
    INSERT INTO rates VALUES (1, 1000)"""


def configure(ferry):
    ferry.config["table"] = {"*": {"exclude_columns": ["ssn"]},
                             "users": {"exclude_columns": ["email"]}}


def record(ferries):
    [source] = ferries[0].sources.values()
    source.admin(f"ALTER DATABASE {source.name} SET lc_monetary = '{LOCALE}.UTF-8'")
    source.run(_TABLES)
    for ferry in ferries:
        ferry.once()
    source.run("INSERT INTO prices VALUES (3, 250)", "UPDATE cars SET wheels = 3 WHERE id = 3",
               "INSERT INTO users VALUES (4, 'user 4', 'private-email-4', 'private-ssn-4')",
               "INSERT INTO rates VALUES (2, 2.5)")
