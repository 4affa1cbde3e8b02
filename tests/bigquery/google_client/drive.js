// Makes a table, appends changes and reads them back with Google's clients, and prints what it saw.
// Usage: node drive.js PROJECT REST_ENDPOINT STORAGE_ENDPOINT, with GCE_METADATA_HOST set.
"use strict";

const { BigQuery } = require("@google-cloud/bigquery");
const { adapt, managedwriter } = require("@google-cloud/bigquery-storage");
const { Compute } = require("google-auth-library");
const { grpc } = require("google-gax");

const [projectId, restEndpoint, storageEndpoint] = process.argv.slice(2);
const authClient = new Compute();

const FIELDS = [
  { name: "id", type: "INT64", mode: "REQUIRED" },
  { name: "flag", type: "BOOL" },
  { name: "ratio", type: "FLOAT64" },
  { name: "price", type: "NUMERIC" },
  { name: "wide", type: "BIGNUMERIC" },
  { name: "größe cm", type: "STRING" },
  { name: "raw", type: "BYTES" },
  { name: "day", type: "DATE" },
  { name: "clock", type: "TIME" },
  { name: "local", type: "DATETIME" },
  { name: "instant", type: "TIMESTAMP" },
  { name: "doc", type: "JSON" },
  { name: "list", type: "INT64", mode: "REPEATED" },
];

const FULL_ROW = {
  id: 1,
  flag: false,
  ratio: -1.5,
  price: "1.1234567895",
  wide: "12345678901234567890123456789012345678.5",
  "größe cm": "naïve",
  raw: Buffer.from([0, 255]),
  day: new Date("1969-12-31"),
  clock: "23:59:59.000001",
  local: new Date("2030-05-06T07:08:09.123Z"),
  instant: new Date("2030-05-06T07:08:09.123Z"),
  doc: '{"b": 1, "a": [true], "b": 2}',
  list: [3, -4],
};

function change(type, number, row) {
  return { ...row, _CHANGE_TYPE: type, _CHANGE_SEQUENCE_NUMBER: number };
}

async function storageClient() {
  const { hostname, port } = new URL(storageEndpoint);
  const { token } = await authClient.getAccessToken();
  return new managedwriter.WriterClient({
    projectId,
    authClient,
    apiEndpoint: hostname,
    port: Number(port),
    sslCreds: grpc.credentials.createInsecure(),
    // gRPC attaches credentials only over TLS.
    "grpc.callInvocationTransformer": (call) => {
      call.metadata.set("authorization", `Bearer ${token}`);
      return call;
    },
  });
}

// Sends all the requests before it waits for any.
async function append(client, fields, requests) {
  const connection = await client.createStreamConnection({
    streamId: managedwriter.DefaultStream,
    destinationTable: `projects/${projectId}/datasets/shop/tables/things`,
  });
  const protoDescriptor = adapt.convertStorageSchemaToProto2Descriptor(
    adapt.convertBigQuerySchemaToStorageTableSchema({ fields }),
    "root",
    adapt.withChangeType(),
    adapt.withChangeSequenceNumber(),
  );
  const writer = new managedwriter.JSONWriter({ connection, protoDescriptor });
  const replies = await Promise.all(requests.map((rows) => writer.appendRows(rows).getResult()));
  writer.close();
  return replies.map((reply) => ({
    code: reply.error?.code ?? 0,
    rows: reply.rowErrors.map((error) => Number(error.index)),
  }));
}

async function refusal(action) {
  return action.then(
    () => "accepted",
    (error) => `${error.code} ${error.errors[0].reason}`,
  );
}

async function main() {
  const bigquery = new BigQuery({
    projectId,
    authClient,
    apiEndpoint: restEndpoint,
    useAuthWithCustomEndpoint: true,
  });
  const [dataset] = await bigquery.createDataset("shop", { location: "asia-northeast1" });
  const definition = { schema: FIELDS, tableConstraints: { primaryKey: { columns: ["id"] } } };
  await dataset.createTable("things", definition);

  const client = await storageClient();
  const replies = await append(client, FIELDS, [
    [change("UPSERT", "10/0", FULL_ROW), change("UPSERT", "1/0", { id: 2, flag: true })],
    [change("UPSERT", "1/0", { id: 9 }), change("INSERT", "1/0", { id: 8 })],
    [change("UPSERT", "F/FF", { id: 1 }), change("DELETE", "5/0", { id: 3 })],
    [change("UPSERT", "4/0", { id: 3 }), change("UPSERT", "1/0", { id: 2, ratio: 2 })],
    [change("UPSERT", "1/0", { id: 7, price: "NaN" }), change("UPSERT", "1/G", { id: 6 })],
  ]);
  const extra = await append(client, [...FIELDS, { name: "extra", type: "STRING" }], [
    [change("UPSERT", "1/0", { id: 5 })],
  ]);
  client.close();

  const [rows] = await bigquery.query("SELECT * FROM shop.things ORDER BY id");
  const refusals = [
    await refusal(dataset.createTable("things", definition)),
    await refusal(dataset.table("absent").getMetadata()),
    await refusal(bigquery.query("DELETE FROM shop.things WHERE TRUE")),
  ];
  console.log(JSON.stringify({ replies, extra, rows, refusals }));
}

main().catch((error) => {
  console.error(error);
  process.exit(1);
});
