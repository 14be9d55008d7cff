"""Write shop.db in the working folder: a made-up shop's January 2026, for getting started and the recipes."""

import sqlite3
from contextlib import closing
from random import Random

TABLES = """
drop table if exists orders;
drop table if exists customers;
create table customers (id integer primary key, email text);
create table orders (
  id integer primary key, customer_id integer references customers (id), country text, amount real, ordered_on date
);
"""
FAULTS = """
update orders set amount = null where id in (1650, 1651);
delete from orders where country = 'FR' and ordered_on = '2026-01-28';
update orders set customer_id = 999 where id = (select max(id) from orders);
"""
DAILY_ORDERS = {"DE": 60, "FR": 30, "NO": 10}

chance = Random(1)
customers = [(number, f"buyer{number}@example.com") for number in range(1, 201)]
orders = [
    (chance.randint(1, len(customers)), country, chance.randint(500, 20_000) / 100, f"2026-01-{day:02}")
    for day in range(1, 32)
    for country, usual in DAILY_ORDERS.items()
    for _ in range(usual + chance.randint(-2, 2))
]
with closing(sqlite3.connect("shop.db")) as shop:
    shop.executescript(TABLES)
    shop.executemany("insert into customers values (?, ?)", customers)
    shop.executemany("insert into orders values (null, ?, ?, ?, ?)", orders)
    shop.executescript(FAULTS)
print("Wrote shop.db")
