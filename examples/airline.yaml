# A whole installation. When flights arrive, a flow joins them to planes, and sends the result to PostgreSQL and,
# as one dated CSV file, to S3. A stream of departures goes to Kafka.
#
#   export WAREHOUSE_URL=postgresql://loader:secret@localhost/analytics KAFKA_SERVERS=localhost:9092
#   export BUCKET_URL=s3://reports/ S3_ENDPOINT=http://localhost:9000 S3_ACCESS_KEY=... S3_SECRET_KEY=...
#   outgate apply -f examples/airline.yaml
#   outgate dataset put planes tests/data/nycflights13/planes.csv
#   outgate dataset put flights tests/data/nycflights13/flights
#   outgate export start departures-to-kafka

folder: /Operations

organizations:
  - name: Airline
    administrators: [admin, officer]

users:
  - name: engineer
    organization: Airline
  - name: analyst
    organization: Airline
  - name: officer
    roles: [officer]
  - name: auditor
    roles: [auditor]

groups:
  - name: data-team
    members: [engineer, analyst]

markings:
  - name: Fleet
    description: Details of single aircraft
    members: [admin, data-team]
    administer: [admin]
    use: [admin, engineer]
    declassify: [admin, officer]

folders:
  - name: /Operations
    organizations: [Airline]
    roles:
      editors: [engineer]
      viewers: [data-team]

datasets:
  - name: flights
  - name: planes
    markings: [Fleet]
    schema:
      format: CSV
      nullMarker: NA
      columns:
        tailnum: string!
        year: integer
        type: string
        manufacturer: string
        model: string
        engines: integer
        seats: integer
        speed: integer
        engine: string
  - name: results/miles
  - name: results/miles-report

streams:
  - name: departures
    columns:
      tailnum: string!
      carrier: string
      dep_delay: integer
    key: [tailnum]
    partitions: 4
    retention: {maxAgeSeconds: 604800}

connections:
  - name: warehouse
    configuration:
      type: postgres
      url: ${WAREHOUSE_URL}
      allowedSchemas: [public]
    approval: {exportsEnabled: true, markings: [Fleet], organizations: [Airline]}
  - name: reports
    configuration:
      type: s3
      bucketUrl: ${BUCKET_URL}
      s3Endpoint: ${S3_ENDPOINT}
      authenticationMode:
        type: awsAccessKey
        accessKeyId: ${S3_ACCESS_KEY}
        secretAccessKey: ${S3_SECRET_KEY}
    approval: {exportsEnabled: true, organizations: [Airline]}
  - name: events
    configuration:
      type: kafka
      bootstrapServers: ${KAFKA_SERVERS}
    approval: {exportsEnabled: true, organizations: [Airline]}

queries:
  - name: miles-by-model
    sql: |
      SELECT manufacturer, model, count(*) AS flights, sum(distance) AS miles
      FROM flights JOIN planes USING (tailnum)
      GROUP BY manufacturer, model
    inputs: {flights: flights, planes: planes}
    output: results/miles
    placement: REPLACE
  - name: miles-by-maker
    sql: SELECT manufacturer, sum(miles) AS miles FROM models GROUP BY manufacturer ORDER BY manufacturer
    inputs: {models: results/miles}
    output: results/miles-report
    placement: REPLACE
    format: CSV
    fileName: miles-{date}.csv
    timeZone: America/New_York
    # Totals say nothing of a single aircraft. Whoever applies this needs DECLASSIFY on the marking.
    stoppedLabels: {models: [Fleet]}

exports:
  - name: miles-to-warehouse
    dataset: results/miles
    connection: warehouse
    config: {type: table, schema: public, table: miles, mode: MIRROR, createTable: true}
  - name: report-to-s3
    dataset: results/miles-report
    connection: reports
    config: {type: file, prefix: fleet/}
  - name: departures-to-kafka
    stream: departures
    connection: events
    config: {type: stream, topic: departures, replayPolicy: SKIP_REPLAYED}

flows:
  - name: publish-miles
    steps: [miles-by-model, miles-to-warehouse, miles-by-maker, report-to-s3]

schedules:
  - name: on-new-flights
    description: When flights arrive, and on the 3rd of each month
    run: [publish-miles]
    trigger:
      or:
        - updated: flights
        - cron: 0 10 3 * *
          timeZone: America/New_York
