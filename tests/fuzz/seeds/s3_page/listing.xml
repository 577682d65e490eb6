<ListBucketResult><IsTruncated>true</IsTruncated><NextMarker>x</NextMarker>
<Contents><Key>p/b+%2B</Key><Size>1</Size><LastModified>2026-01-01T00:00:00.000Z</LastModified></Contents>
<Contents><Key>p/segments/000000000000002a-0123456789abcdef0123456789abcdef</Key><Size>1</Size><LastModified>2026-01-01T00:00:00.000Z</LastModified></Contents>
<Contents><Key>p/tenants/_54a/records/x_2fy</Key><Size>1</Size><LastModified>2026-01-01T00:00:00.000Z</LastModified></Contents>
<EncodingType>url</EncodingType></ListBucketResult>
