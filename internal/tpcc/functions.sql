-- The transactions of statements.go, as functions. Each returns what a terminal displays.
-- The first argument, w, is the terminal's warehouse, and d is a district.
--
-- They keep to what suits Citus: keys are plain variables, which its fast path needs, and
-- RETURNING has only immutable functions.

CREATE FUNCTION bench_tpcc.new_order(w int, d int, buyer int, items int[], suppliers int[], quantities int[],
    OUT id int, OUT last_name text, OUT credit text, OUT total numeric, OUT lines text[])
LANGUAGE plpgsql AS $$
DECLARE
    warehouse_tax numeric;
    district_tax numeric;
    discount numeric;
    item_id int;
    supplier int;
    quantity int;
    price numeric;
    amount numeric;
    item_name text;
    item_data text;
    stock_data text;
    info text;
    remaining int;
BEGIN
    SELECT w_tax INTO STRICT warehouse_tax FROM bench_tpcc.warehouse WHERE w_id = w;
    UPDATE bench_tpcc.district SET d_next_o_id = d_next_o_id + 1 WHERE d_w_id = w AND d_id = d
        RETURNING d_next_o_id - 1, d_tax INTO STRICT id, district_tax;
    SELECT c_discount, c_last, c_credit INTO STRICT discount, last_name, credit
        FROM bench_tpcc.customer WHERE c_w_id = w AND c_d_id = d AND c_id = buyer;
    INSERT INTO bench_tpcc.orders VALUES (w, d, id, buyer, now(), NULL, cardinality(items), w = ALL (suppliers));
    INSERT INTO bench_tpcc.new_order VALUES (w, d, id);
    total := 0;
    FOR n IN 1 .. cardinality(items) LOOP
        item_id := items[n];
        supplier := suppliers[n];
        quantity := quantities[n];
        SELECT i_price, i_name, i_data INTO price, item_name, item_data FROM bench_tpcc.item WHERE i_id = item_id;
        IF NOT FOUND THEN
            RAISE 'item number is not valid';
        END IF;
        UPDATE bench_tpcc.stock
            SET s_quantity = s_quantity - quantity + CASE WHEN s_quantity < quantity + 10 THEN 91 ELSE 0 END,
                s_ytd = s_ytd + quantity, s_order_cnt = s_order_cnt + 1, s_remote_cnt = s_remote_cnt + (s_w_id <> w)::int
            WHERE s_w_id = supplier AND s_i_id = item_id
            RETURNING s_quantity, s_data,
                (ARRAY[s_dist_01, s_dist_02, s_dist_03, s_dist_04, s_dist_05, s_dist_06, s_dist_07, s_dist_08, s_dist_09, s_dist_10])[d]
            INTO STRICT remaining, stock_data, info;
        amount := quantity * price;
        INSERT INTO bench_tpcc.order_line VALUES (w, d, id, n, item_id, supplier, NULL, quantity, amount, info);
        total := total + amount;
        lines[n] := concat_ws(' ', item_name, remaining,
            CASE WHEN item_data LIKE '%ORIGINAL%' AND stock_data LIKE '%ORIGINAL%' THEN 'B' ELSE 'G' END, price, amount);
    END LOOP;
    total := round(total * (1 - discount) * (1 + warehouse_tax + district_tax), 2);
END $$;

CREATE FUNCTION bench_tpcc.payment(w int, d int, payer_w int, payer_d int, INOUT payer int, last_name text, amount numeric,
    OUT warehouse_address text, OUT district_address text, OUT payer_address text, OUT since timestamptz,
    OUT credit text, OUT credit_limit numeric, OUT discount numeric, OUT balance numeric, OUT remarks text)
LANGUAGE plpgsql AS $$
DECLARE
    warehouse_name text;
    district_name text;
    namesakes int[];
BEGIN
    UPDATE bench_tpcc.warehouse SET w_ytd = w_ytd + amount WHERE w_id = w
        RETURNING w_name, w_street_1 || ' ' || w_street_2 || ' ' || w_city || ' ' || w_state || ' ' || w_zip
        INTO STRICT warehouse_name, warehouse_address;
    UPDATE bench_tpcc.district SET d_ytd = d_ytd + amount WHERE d_w_id = w AND d_id = d
        RETURNING d_name, d_street_1 || ' ' || d_street_2 || ' ' || d_city || ' ' || d_state || ' ' || d_zip
        INTO STRICT district_name, district_address;
    IF payer = 0 THEN
        SELECT array_agg(c_id ORDER BY c_first) INTO namesakes
            FROM bench_tpcc.customer WHERE c_w_id = payer_w AND c_d_id = payer_d AND c_last = last_name;
        payer := namesakes[(cardinality(namesakes) + 1) / 2];
    END IF;
    UPDATE bench_tpcc.customer
        SET c_balance = c_balance - amount, c_ytd_payment = c_ytd_payment + amount, c_payment_cnt = c_payment_cnt + 1
        WHERE c_w_id = payer_w AND c_d_id = payer_d AND c_id = payer
        RETURNING c_credit, c_first || ' ' || c_middle || ' ' || c_last || ' ' || c_street_1 || ' '
                || c_street_2 || ' ' || c_city || ' ' || c_state || ' ' || c_zip || ' ' || c_phone,
            c_since, c_credit_lim, c_discount, c_balance
        INTO STRICT credit, payer_address, since, credit_limit, discount, balance;
    IF credit = 'BC' THEN
        remarks := concat_ws(' ', payer, payer_d, payer_w, d, w, round(amount, 2), '');
        UPDATE bench_tpcc.customer SET c_data = left(remarks || c_data, 500)
            WHERE c_w_id = payer_w AND c_d_id = payer_d AND c_id = payer RETURNING left(c_data, 200) INTO STRICT remarks;
    END IF;
    INSERT INTO bench_tpcc.history VALUES (w, d, payer_w, payer_d, payer, now(), amount, warehouse_name || '    ' || district_name);
END $$;

CREATE FUNCTION bench_tpcc.order_status(w int, d int, INOUT buyer int, last_name text,
    OUT full_name text, OUT balance numeric, OUT id int, OUT entered timestamptz, OUT carrier int, OUT lines text[])
LANGUAGE plpgsql AS $$
DECLARE
    namesakes int[];
BEGIN
    IF buyer = 0 THEN
        SELECT array_agg(c_id ORDER BY c_first) INTO namesakes
            FROM bench_tpcc.customer WHERE c_w_id = w AND c_d_id = d AND c_last = last_name;
        buyer := namesakes[(cardinality(namesakes) + 1) / 2];
    END IF;
    SELECT concat_ws(' ', c_first, c_middle, c_last), c_balance INTO STRICT full_name, balance
        FROM bench_tpcc.customer WHERE c_w_id = w AND c_d_id = d AND c_id = buyer;
    SELECT o_id, o_entry_d, o_carrier_id INTO STRICT id, entered, carrier
        FROM bench_tpcc.orders WHERE o_w_id = w AND o_d_id = d AND o_c_id = buyer ORDER BY o_id DESC LIMIT 1;
    SELECT array_agg(concat_ws(' ', ol_i_id, ol_supply_w_id, ol_quantity, ol_amount, ol_delivery_d) ORDER BY ol_number) INTO lines
        FROM bench_tpcc.order_line WHERE ol_w_id = w AND ol_d_id = d AND ol_o_id = id;
END $$;

CREATE FUNCTION bench_tpcc.delivery(w int, carrier int, OUT delivered int[])
LANGUAGE plpgsql AS $$
DECLARE
    id int;
    buyer int;
    total numeric;
BEGIN
    FOR d IN 1 .. 10 LOOP
        SELECT no_o_id INTO id FROM bench_tpcc.new_order WHERE no_w_id = w AND no_d_id = d ORDER BY no_o_id LIMIT 1 FOR UPDATE;
        delivered[d] := id;
        CONTINUE WHEN id IS NULL;
        DELETE FROM bench_tpcc.new_order WHERE no_w_id = w AND no_d_id = d AND no_o_id = id;
        UPDATE bench_tpcc.orders SET o_carrier_id = carrier WHERE o_w_id = w AND o_d_id = d AND o_id = id RETURNING o_c_id INTO STRICT buyer;
        UPDATE bench_tpcc.order_line SET ol_delivery_d = now() WHERE ol_w_id = w AND ol_d_id = d AND ol_o_id = id;
        SELECT sum(ol_amount) INTO total FROM bench_tpcc.order_line WHERE ol_w_id = w AND ol_d_id = d AND ol_o_id = id;
        UPDATE bench_tpcc.customer SET c_balance = c_balance + total, c_delivery_cnt = c_delivery_cnt + 1
            WHERE c_w_id = w AND c_d_id = d AND c_id = buyer;
    END LOOP;
END $$;

CREATE FUNCTION bench_tpcc.stock_level(w int, d int, threshold int, OUT low bigint)
LANGUAGE plpgsql AS $$
DECLARE
    next_id int;
BEGIN
    SELECT d_next_o_id INTO STRICT next_id FROM bench_tpcc.district WHERE d_w_id = w AND d_id = d;
    SELECT count(DISTINCT s_i_id) INTO low FROM bench_tpcc.order_line JOIN bench_tpcc.stock ON s_w_id = ol_w_id AND s_i_id = ol_i_id
        WHERE ol_w_id = w AND ol_d_id = d AND ol_o_id BETWEEN next_id - 20 AND next_id - 1 AND s_quantity < threshold;
END $$;
