-- Plain auto-correct by hand: the last change for each key wins.
BEGIN;
SET LOCAL work_mem = '256MB';
CREATE TEMP TABLE s (
    n bigint GENERATED ALWAYS AS IDENTITY (CACHE 10000),
    sku text, title text, price numeric(12,2), qty bigint);
\copy s (sku, title, price, qty) FROM 'changes.csv' (FORMAT csv, HEADER)
ANALYZE s;
MERGE INTO t USING (SELECT DISTINCT ON (sku) * FROM s ORDER BY sku, n DESC) c ON t.sku = c.sku
WHEN MATCHED THEN UPDATE SET title = c.title, price = c.price, qty = c.qty
WHEN NOT MATCHED THEN INSERT (sku, title, price, qty) VALUES (c.sku, c.title, c.price, c.qty);
COMMIT;
