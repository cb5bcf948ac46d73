//! Builder methods for structs of options, whose fields stay public.

/// Gives a struct a chainable method for each of the listed fields, with the field's own name.
///
/// `field: T` takes a `T`, and `into field: T` anything that converts to one. `name field` takes a
/// text for an `Option<String>`, and `names field` several for a `Vec<String>`.
#[doc(hidden)]
#[macro_export]
macro_rules! setters {
    () => {};
    (@one $field:ident, $type:ty, $convert:expr $(, $($rest:tt)*)?) => {
        #[doc = concat!("Sets the field `", stringify!($field), "`.")]
        #[must_use]
        pub fn $field(mut self, $field: $type) -> Self {
            self.$field = $convert;
            self
        }
        $($crate::setters!($($rest)*);)?
    };
    (name $field:ident $($rest:tt)*) => {
        $crate::setters!(@one $field, impl Into<String>, Some($field.into()) $($rest)*);
    };
    (names $field:ident $($rest:tt)*) => {
        $crate::setters!(@one $field, impl IntoIterator<Item: Into<String>>,
            $field.into_iter().map(Into::into).collect() $($rest)*);
    };
    (into $field:ident: $type:ty $(, $($rest:tt)*)?) => {
        $crate::setters!(@one $field, impl Into<$type>, $field.into() $(, $($rest)*)?);
    };
    ($field:ident: $type:ty $(, $($rest:tt)*)?) => {
        $crate::setters!(@one $field, $type, $field $(, $($rest)*)?);
    };
}
