"""Which keys name a secret, and which are known not to. Of the rest, nothing is known."""

import re

SECRET_NAME = re.compile(
    r"password|passwd|passphrase|pwd|secret|token|credential|authorization|jaas|keystore.key|ssl.key.pem|user\.info"
    r"|odbc_connect|webhook.?url|^webhook$|(?:api|access|private|sse)[._-]?key|account[.-]?key|connection.?string",
    re.IGNORECASE,
)

_HARMLESS = {
    "databases": """
        user username database databaseName schema currentSchema instanceName applicationName application_name driver
        applicationIntent targetServerType tcpKeepAlive kerberosServerName channelBinding gssencmode charset host port
        characterEncoding useUnicode serverTimezone reWriteBatchedInserts rewriteBatchedStatements service_name sid
        ifExists mode auto_server db_close_delay database_to_lower database_to_upper role warehouse account
    """,
    "Oracle's descriptors": """
        protocol server instance_name failover load_balance source_route retry_count retry_delay retries delay method
        expire_time sdu enable my_wallet_directory ssl_version ssl_cipher_suites
    """,
    "TLS": """
        ssl sslmode sslcert sslkey sslrootcert sslfactory useSSL requireSSL verifyServerCertificate serverSslCert
        encrypt trustServerCertificate hostNameInCertificate serverCertificate wallet_location ssl_server_dn_match
        ssl_server_cert_dn oracle.net.wallet_location oracle.net.ssl_server_dn_match sslcrl sslnegotiation
        ssl_min_protocol_version sslcrl channel_binding
        ssl_min_protocol_version sslnegotiation ssl.cabundle ssl.client.cert sslhostnameverifier
        trustStore trustStoreType trustCertificateKeyStoreUrl trustCertificateKeyStoreType clientCertificateKeyStoreUrl
        clientCertificateKeyStoreType keyStore keyStoreType enabledTLSProtocols enabledSSLCipherSuites tlsVersions
        tlsCiphersuites sslProtocol ssl_ca ssl_mode sslca javax.net.ssl.trustStore oracle.net.encryption_client
    """,
    "tables": """
        fetchsize customSchema partitionColumn lowerBound upperBound numPartitions isolationLevel pushDownPredicate
        dbtable query
    """,
    "files": """
        delimiter sep quote escape encoding skipRows skipFooter comment multiLine trim nullValue decimalSeparator
        dateFormat timestampFormat header inferSchema mergeSchema basePath pathGlobFilter recursiveFileLookup lineSep
        ignoreCorruptFiles ignoreMissingFiles ignoreLeadingWhiteSpace ignoreTrailingWhiteSpace compression path rowTag
        maxFilesPerTrigger versionAsOf timestampAsOf
    """,
    "Kafka and its registry": """
        bootstrap.servers security.protocol sasl.mechanism sasl.mechanisms sasl.username sasl.kerberos.service.name
        client.id group.id acks compression.type enable.idempotence retries batch.size max.request.size isolation.level
        auto.offset.reset enable.auto.commit max.poll.records failOnDataLoss maxOffsetsPerTrigger minPartitions
        ssl.ca.location ssl.certificate.location ssl.key.location ssl.truststore.location ssl.truststore.type
        ssl.keystore.location ssl.keystore.type ssl.endpoint.identification.algorithm basic.auth.credentials.source
        bearer.auth.credentials.source bearer.auth.logical.cluster
    """,
    "Iceberg": """
        type catalog-impl io-impl py-io-impl ref prefix scope snapshot-id as-of-timestamp branch tag s3.region
        client.region glue.region s3.path-style-access fs.s3a.path.style.access fs.s3a.endpoint.region adls.account-name
    """,
    "URLs, which are masked as such": "url uri s3.endpoint fs.s3a.endpoint hive.metastore.uris oauth2-server-uri",
    "headers": "accept content-type user-agent",
    "Spark": "spark.master spark.app.name spark.jars spark.jars.packages spark.local.dir fs.defaultFS",
}
_HARMLESS_NAMES = frozenset(" ".join(_HARMLESS.values()).lower().split())
_QUANTITY = re.compile(r".*(timeout(ms)?|\.(ms|bytes|enabled|memory|cores|instances|partitions))")
_PREFIX = re.compile(r"^(kafka|schema\.registry|spark\.sql\.catalog\.[^.]+)\.|^(spark\.)?hadoop\.|^header\.")


def is_harmless(key: str) -> bool:
    """Whether the value of this parameter, option or header may be shown."""
    name = _PREFIX.sub("", key.strip().lower())
    return name in _HARMLESS_NAMES or bool(_QUANTITY.fullmatch(name) and not SECRET_NAME.search(name))
