//! The currencies that may stand beside an amount.

/// Each spelling with its ISO code, or itself if several currencies share it. One that starts or
/// ends with another goes before that.
static SIGNS: [(&str, &str); 30] = [
    ("€", "EUR"),
    ("US$", "USD"),
    ("R$", "BRL"),
    ("CA$", "CAD"),
    ("C$", "CAD"),
    ("A$", "AUD"),
    ("HK$", "HKD"),
    ("NZ$", "NZD"),
    ("$", "$"),
    ("£", "GBP"),
    ("¥", "¥"),
    ("₹", "INR"),
    ("₩", "KRW"),
    ("₽", "RUB"),
    ("₺", "TRY"),
    ("₪", "ILS"),
    ("₫", "VND"),
    ("₴", "UAH"),
    ("฿", "THB"),
    ("zł", "PLN"),
    ("Kč", "CZK"),
    ("kr.", "kr"),
    ("kr", "kr"),
    ("Rs.", "Rs"),
    ("Rs", "Rs"),
    ("Fr.", "Fr."),
    ("Ft", "HUF"),
    ("lei", "RON"),
    ("руб.", "RUB"),
    ("円", "JPY"),
];
static CODES: [&str; 36] = [
    "USD", "EUR", "GBP", "CHF", "JPY", "CNY", "CAD", "AUD", "NZD", "SEK", "NOK", "DKK", "PLN",
    "CZK", "HUF", "INR", "BRL", "MXN", "AED", "ARS", "BGN", "HKD", "IDR", "ILS", "ISK", "KRW",
    "MYR", "RON", "RUB", "SAR", "SGD", "THB", "TRY", "UAH", "VND", "ZAR",
];

/// The currency of an amount. Its sign and its code are equal, unless the sign has other uses.
#[derive(Debug, Clone, Copy, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct Currency(&'static &'static str);

impl Currency {
    /// Returns its ISO code, or a sign such as `$` that several currencies share.
    pub fn code(self) -> &'static str {
        self.0
    }

    /// Takes a currency off either end of a text.
    pub(super) fn strip(text: &str) -> Option<(Self, &str)> {
        let signs = SIGNS.iter().map(|(sign, code)| (sign, code));
        let ends = (text.as_bytes().first(), text.as_bytes().last());
        // One byte rules out nearly all of them.
        let may_be = |(sign, _): &(&&str, _)| {
            sign.as_bytes().first() == ends.0 || sign.as_bytes().last() == ends.1
        };
        signs.chain(CODES.iter().zip(&CODES)).filter(may_be).find_map(|(sign, code)| {
            Some((Self(code), text.strip_prefix(sign).or(text.strip_suffix(sign))?))
        })
    }
}

impl From<Currency> for String {
    fn from(currency: Currency) -> Self {
        currency.code().into()
    }
}

impl TryFrom<String> for Currency {
    type Error = &'static str;

    fn try_from(code: String) -> Result<Self, &'static str> {
        SIGNS
            .iter()
            .map(|(_, code)| code)
            .chain(&CODES)
            .find(|known| **known == code)
            .map(Self)
            .ok_or("it is no currency")
    }
}
