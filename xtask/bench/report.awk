BEGIN { OFS = "," }
/^[0-9]/ { gsub(",", "", $4); print invoice, customer, date, $1, $2, $3, $4 > out; next }
/INVOICE/ { invoice = $NF }
/^Customer/ { customer = $2; date = $4 }
