dataset: files/main/payments
checks:
  - row_count: {name: rows}
columns:
  - name: id
    checks:
      - duplicate: {name: repeats}
  - name: email
    checks:
      - missing: {name: no_email}
      - invalid: {name: emails, valid_format: {name: email, regex: "^[^@]+@[^@]+$"}}
  - name: method
    checks:
      - invalid: {name: methods, valid_values: [card, cash, transfer, voucher]}
  - name: country
    checks:
      - invalid: {name: countries, valid_values: [DE, ES, FR, IT, NL, PL]}
  - name: amount
    checks:
      - missing: {name: no_amount}
      - invalid: {name: amounts, valid_min: 0, valid_max: 500}
      - aggregate: {name: mean_amount, function: avg, threshold: {must_be_greater_than: 200}}
  - name: items
    checks:
      - invalid: {name: items, valid_min: 1}
  - name: shop
    checks:
      - invalid: {name: shops, valid_length: 9}
  - name: paid_at
    checks:
      - missing: {name: no_time}
