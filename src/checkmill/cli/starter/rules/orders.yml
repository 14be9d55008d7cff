# Each line under `rules` says what must be true of the table.
job: orders
tables:
  orders:
    path: orders.csv     # relative to this file
    key: [order_id]      # never null and never repeated; it identifies a row in reports
    rules:
      # Rules about rows count the rows that fail, and show them. If any does, the exit code is 1.
      - oneOf: {status: [new, paid, shipped]}
      - between: {amount: [0, 1000]}
      - type: {email: email}

      # Limits allow for some. Two sample orders have no email, which is past warn, and not past fail.
      - {notNull: email, warn: 5%, fail: 30%}

      # Rules about the whole table.
      - {value: rows, atLeast: 1}
      - columns: unchanged     # it compares each run with the one before
