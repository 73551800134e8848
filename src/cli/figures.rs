//! Numbers as people read them.

/// As `12,345`.
pub fn count(number: u64) -> String {
    indicatif::HumanCount(number).to_string()
}

/// Cents, and for an amount below a dollar as many more digits as show three that matter.
pub fn usd(amount: f64) -> String {
    if amount >= 1.0 || amount <= 0.0 {
        let cents = (amount * 100.0).round() as u64;
        return format!("${}.{:02}", count(cents / 100), cents % 100);
    }
    let text = format!("{amount:.*}", (2.0 - amount.log10().floor()) as usize);
    let (to_cents, finer) = text.split_at("0.00".len());
    format!("${to_cents}{}", finer.trim_end_matches('0'))
}

/// Never shows a share as none or as all unless it is.
pub fn percent(share: f64) -> String {
    match share * 100.0 {
        percent if percent > 0.0 && percent < 0.1 => "<0.1%".into(),
        percent if percent > 99.9 && percent < 100.0 => ">99.9%".into(),
        percent => format!("{}%", format!("{percent:.1}").trim_end_matches(".0")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn small_amounts_keep_their_digits() {
        let shown = [0.0, 0.000_012_34, 0.01, 0.5, 0.999_9, 1.0, 1234.567].map(usd);
        assert_eq!(shown, ["$0.00", "$0.0000123", "$0.01", "$0.50", "$1.00", "$1.00", "$1,234.57"]);
    }

    #[test]
    fn a_share_is_not_rounded_to_none_or_all() {
        let shown = [0.0, 0.000_01, 0.05, 0.1234, 0.999_99, 1.0].map(percent);
        assert_eq!(shown, ["0%", "<0.1%", "5%", "12.3%", ">99.9%", "100%"]);
    }
}
