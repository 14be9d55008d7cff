# One day of the 336,776 flights that left New York in 2013. Choose the day with -d, or backfill the year.
description: Daily departures from JFK, LaGuardia and Newark
tables:
  airlines: {path: data/airlines.csv}
  flights:
    path: data/flights.parquet
    slice: time_hour  # the rows of the reference date, in New York's time
    key: [carrier, flight, origin]
    explainBy: [origin, carrier, dest]  # where to look when a rule fails
    rules:
      - columns: unchanged
      - references: {carrier: airlines.carrier}
      - oneOf: {origin: [EWR, JFK, LGA]}

      # A cancelled flight has no departure time, and often no plane.
      - {notNull: dep_time, fail: 10%}
      - {notNull: tailnum, warn: 5%}
      - {id: flights.departures, value: rows, where: dep_time is not null, atLeast: 500}
      - {id: flights.delay, value: avg(dep_delay), atMost: 60, level: warn}

      # These learn what is normal from the days before.
      - {usual: rows, level: warn}
      - {usual: rows, by: carrier, level: warn}
      - {id: flights.cancellations, usual: nullShare(dep_time), by: origin, direction: up, level: warn}
      - {drift: [carrier, dep_delay], level: warn}
